"""The widgets of the module, one file a section."""
