"""What programs are made of, below the ops: types, attributes, roundings, sizes and errors."""
