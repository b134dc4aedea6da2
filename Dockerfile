# One image for the API and the workers. The API never imports torch.
FROM python:3.12-slim

# Where torch comes from. By default PyPI, whose Linux build brings CUDA and several GB with it.
# PyTorch's own index of CPU builds gives a far smaller image.
ARG TORCH_INDEX=""
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

WORKDIR /source
COPY constraints.txt ./
RUN pip install ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} -c constraints.txt torch
COPY . .
RUN pip install -c constraints.txt . && useradd --create-home --uid 10001 unbraid \
    && install -d -o unbraid -m 700 /archive

USER unbraid
WORKDIR /home/unbraid
EXPOSE 8000
CMD ["unbraid", "serve", "--host", "0.0.0.0"]
