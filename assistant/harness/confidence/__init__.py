"""How likely an answer is to be right: named signals, and a logistic model over them."""
