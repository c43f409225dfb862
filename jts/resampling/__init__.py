"""The protocol, the designs and their labellings, the engine, and its reductions."""
