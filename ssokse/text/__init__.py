"""From text to terms: the definition, and the compiled scan that equals it."""
