"""The `oneop` command.

Every module here but `main` is the command of that name. Its docstring is its help,
`add_arguments(parser)` declares its arguments, and `run(args)` gives its exit status.
"""
