"""Tables that people type or that programs save as text."""
