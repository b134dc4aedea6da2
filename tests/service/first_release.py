from tests.service.stored_formats import beam, beam_job  # noqa: F401
