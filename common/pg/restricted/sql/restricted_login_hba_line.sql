-- The line of pg_hba.conf that lets the restricted login connect in the way that this session did.
SET LOCAL search_path = pg_catalog, pg_temp;
SELECT concat_ws(' ',
                 CASE WHEN inet_client_addr() IS NULL THEN 'local'
                      WHEN (SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()) THEN 'hostssl' ELSE 'host' END,
                 '"' || replace(current_database(), '"', '""') || '"', millrace.login_name(),
                 inet_client_addr()::text, 'scram-sha-256')
