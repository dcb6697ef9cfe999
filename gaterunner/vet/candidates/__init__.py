"""Vet branches and patches, on this machine or on a cluster."""
