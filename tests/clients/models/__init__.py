"""Local model servers that refuse what the real ones refuse, and stream scripted replies."""
