"""Tables, pages and charts."""
