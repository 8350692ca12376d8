"""What a case's `expect` means. The suite reader, the grader, the stub and the reports all ask here."""
