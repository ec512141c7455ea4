-- Turn off all outside access, then lock the configuration so that no query can turn it on.
SET temp_directory = '';
SET python_enable_replacements = false;
SET enable_progress_bar = false;
SET allow_persistent_secrets = false;
SET enable_external_access = false;
SET disabled_filesystems = 'LocalFileSystem';
SET lock_configuration = true;
