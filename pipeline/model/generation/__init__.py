"""Models that write text token by token: the parts and settings that paritygate supplies for them."""
