"""Documents as bag-of-words vectors, and the vocabulary that numbers their terms."""
