# Figleaf settings
