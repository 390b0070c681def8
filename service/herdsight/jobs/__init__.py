"""The job queue, the periodic scheduler, and the jobs that they run."""
