"""Run the approved gates on any tree."""
