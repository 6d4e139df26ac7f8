"""The state of an env: where it is kept, whether it has changed, and how it is put back."""
