"""What the commands share: options, input files and the terminal."""
