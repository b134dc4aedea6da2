"""What a browser gets: the console at `/`, and Swagger UI at `/docs`."""
