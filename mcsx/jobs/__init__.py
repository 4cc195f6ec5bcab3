"""One subpackage for each task, such as a run or a comparison, with the task's logic and its report."""
