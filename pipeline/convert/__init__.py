"""From the user's model to a target's files: export, simplify, routes, fp16 repair and int8."""
