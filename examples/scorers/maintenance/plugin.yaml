name: maintenance
lang: rust
