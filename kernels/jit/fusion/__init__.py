"""Decides which operators one kernel computes, checks that decision, and makes the kernel."""
