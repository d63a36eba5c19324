"""Plumbing that knows nothing of views or models: messages, checks, extras, threads and files."""
