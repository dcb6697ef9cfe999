"""`vet`: should this change be accepted?"""
