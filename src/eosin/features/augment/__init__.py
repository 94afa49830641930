"""The recipe steps that make changed copies of training images."""
