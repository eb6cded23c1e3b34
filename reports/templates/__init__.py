"""The fixed HTML and Typst templates. Content reaches them as data, so users' text stays text."""
