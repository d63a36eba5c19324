"""Plumbing that knows nothing of views or models: messages, extras, threads and files."""
