"""Tables in and out, and safe publishing."""
