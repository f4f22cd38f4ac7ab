"""What a model is: its architecture and precision, and the readers that find them."""
