"""A result as text, as HTML and for ArviZ."""
