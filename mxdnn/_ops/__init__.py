"""The operators. Each module holds a definition and the public function that parses it."""
