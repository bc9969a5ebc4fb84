"""The experiments of the AACO paper (Valancius, Lennon and Oliva, 2024)."""
