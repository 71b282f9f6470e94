name: best-fit
lang: rust
