"""The accuracy report, as text, as JSON's types and as a page."""
