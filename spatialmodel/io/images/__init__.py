"""Image files, and where their pixels lie on a section."""
