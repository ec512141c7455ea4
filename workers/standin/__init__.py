"""The rehearsal server: real HTTP, with rules where the model would be."""

MODEL = "stand-in"
