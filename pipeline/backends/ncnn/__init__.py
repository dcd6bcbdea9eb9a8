"""The backend for ncnn, with pnnx as its converter."""
