"""What oneop is compared with: other runtimes, and users' functions and commands."""
