"""Pictures, label maps and folders of them on disk."""
