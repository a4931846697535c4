"""Physical rules that label contact, slip and outcome without examples."""
