"""Running a candidate on the samples, handing its outputs to the gate, and explaining a failure."""
