"""From YAML to the objects that the engine takes."""
