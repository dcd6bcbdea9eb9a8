"""The operator scoreboard: cases from suites that others wrote, through the product on three runtimes."""
