"""The parts of `importer.py`: what becomes of each ONNX node on its way to Relax."""
