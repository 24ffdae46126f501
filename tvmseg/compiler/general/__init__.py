"""The general rules: vector loops for any kernel that TVM lowers and fuses."""
