"""From the members' evidence to answers that can be trusted. It knows no kind of member."""
