"""Places where a converted model can run. A backend says what to run, and a device says where."""
