"""Pages that people read: single HTML files that work offline."""
