"""ONNX to machine code. Importing `pipeline` registers the plugin with Relax."""
