"""One module per subcommand. Each has ``run(args)``, which returns the report to print."""
