"""Small helpers that know nothing of gates. They import only the standard library and each other."""
